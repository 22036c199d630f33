import pytest


@pytest.fixture(scope="session", params=["run", "cv_run", "case_run", "exam_run", "findings_run"])
def each_run(request):
    """The name and the run. Its scope makes the run before any test shortens the reports."""
    return request.param, request.getfixturevalue(request.param)
