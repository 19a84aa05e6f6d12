"""The .proto messages and the code that `make proto` generates from them."""
