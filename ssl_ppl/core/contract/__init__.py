"""What a program is written against: the observation sites and the mixture kernel."""
