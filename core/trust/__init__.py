"""How far to trust a job's labels before there are answers: the estimate, the verdict and the warnings."""
