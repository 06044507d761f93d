def tune():
    pass
