"""The pretrained model, its recipe and its card."""
