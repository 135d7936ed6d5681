"""Learning the localiser's networks. Only this needs PyTorch."""
