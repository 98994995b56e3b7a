"""How the output varies over the range of the inputs."""
