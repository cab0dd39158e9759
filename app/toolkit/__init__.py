"""What a tool is: its declaration, its model file and its results."""
