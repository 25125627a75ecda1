"""Users' pictures, and the folders and lists that label them."""
