def render_report(*a):
    pass
