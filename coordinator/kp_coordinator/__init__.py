"""The coordinator: enrols members and adds up their masked updates. It is not trusted with privacy."""
