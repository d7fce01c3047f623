"""How long a server holds back work on private rows, so that its time tells nothing of them."""
