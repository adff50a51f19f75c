"""Messages are cut to the size of an event."""

from closurescan.report.matrix.messages import content_of


def test_cutting_ends_when_the_pings_alone_are_too_long():
    users = [f"@{'a' * 200}{number}:localhost" for number in range(200)]
    content = content_of([["first"], ["second"]], users)
    assert (content["body"], content["m.mentions"]) == ("", {"user_ids": users})
