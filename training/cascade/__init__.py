"""Learning the cascade's model trees."""
