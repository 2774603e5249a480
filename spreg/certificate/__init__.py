"""The optimality conditions of a problem, evaluated without trusting any engine."""
