import mimetypes


def test_scripts_keep_their_type_where_the_system_names_another(serve, cv_run):
    mimetypes.add_type("text/plain", ".js")  # As some programs leave it in Windows' registry.
    with serve(cv_run.workdir).client.get("/static/main.js") as answer:
        assert (answer.status_code, answer.mimetype) == (200, "text/javascript")
