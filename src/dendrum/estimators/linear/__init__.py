"""The Perceptron and Adaline, each with its learning rule in its own file."""
