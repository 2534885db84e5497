from .options import new_app

app = new_app()
