"""The arrays that each kind of layer takes, and the problems that they can be read as."""
