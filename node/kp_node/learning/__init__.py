"""What feeds a round or a release: features, gradients, counts and noise. Nothing here sends anything."""
