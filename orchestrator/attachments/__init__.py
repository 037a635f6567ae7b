"""The files of `attach`: finding them, judging what they are, and reading them."""
