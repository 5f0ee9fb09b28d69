"""Reading sources and labels, and the arrays that hold rows once they are encoded."""
