"""From noisy terms to answers. All of it comes after the noise, so it decides accuracy only."""
