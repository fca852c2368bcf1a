"""Models that are solved in closed form from summed covariances."""
