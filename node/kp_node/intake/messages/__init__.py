"""One reader for each format of message. `intake.conversation` lists them."""
