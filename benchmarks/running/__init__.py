"""Installing the libraries, running each in a process of its own, and keeping the results."""
