from howsure.cli import app

app(prog_name="howsure")
