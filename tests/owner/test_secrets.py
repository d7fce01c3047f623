"""`init` writes no password into a policy or a message."""

import pytest
from owner.test_draft import drafted, here  # noqa: F401
from support import told

import dpsql
from dpsql.owner.drafting.postgres import without_secrets


@pytest.mark.parametrize(
    ("url", "kept"),
    [
        ("ann:s3cret@db:5432/shop", "ann@db:5432/shop"),
        ("ann:s3:c#r%40et@[::1]/shop", "ann@[::1]/shop"),
        (":s3cret@db", "db"),
        ("db:5432/shop?password=s3cret", "db:5432/shop"),
        ("db/shop?%70assword=s3cret&sslmode=require&sslpassword=x", "db/shop?sslmode=require"),
        ("ann@db:5432/shop?passfile=mine", "ann@db:5432/shop?passfile=mine"),
    ],
)
def test_a_url_loses_its_secrets_and_nothing_else(url, kept):
    assert without_secrets(f"postgresql://{url}") == f"postgresql://{kept}"


@pytest.mark.parametrize(
    "paths",
    [
        ["mysql://ann:s3cret@db/shop"],
        ["postgresql+psycopg://ann:s3cret@db/shop"],
        ["host=db password=s3cret"],
        ["postgresql://ann:s3cret@db/shop", "t.csv"],
        ["postgresql://ann:s3cret@x@db/shop"],
    ],
)
def test_what_names_no_usable_server_is_refused_without_being_quoted(paths):
    with pytest.raises(dpsql.PolicyError, match=r"postgresql://USER@HOST|psycopg 3") as error:
        drafted(paths)
    assert "s3cret" not in told(error.value)
