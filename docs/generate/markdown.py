"""Tables and lists of names."""


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(str(cell or "").replace("|", r"\|") for cell in line) + " |" for line in lines)


def codes(names):
    return ", ".join(f"`{name}`" for name in names)
