"""What the encoder of numbers is made of: statistics of columns, outliers and scaling."""
