"""The programs that rebuild the data that ships in the package. They need the `dev` extra."""
