"""Training the network that tells malignant masses from benign ones, and measuring it and the scores."""
