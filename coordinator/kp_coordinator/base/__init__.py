"""What every layer may use: the home, its settings, its database and its authority."""
