"""Users' frames and files as typed columns, in one piece or many."""
