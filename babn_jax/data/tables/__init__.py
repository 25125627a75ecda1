"""Users' tables, and how their cells become numbers."""
