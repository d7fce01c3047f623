"""The mechanisms that a plan is made of. They draw noise only through an accountant."""
