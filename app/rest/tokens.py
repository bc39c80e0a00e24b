"""The caller's account and API tokens."""

from acclimate.app.access.routing import Body, Caller, Here, LoggedIn, new_router
from acclimate.tasks.accounts import credentials

router = new_router("tokens")


class TokenRequest(Body):
    name: str


@router.get("/account")
def get_account(caller: Caller) -> dict[str, str | None]:
    """Get your account's `name`, which is null if there is no login."""
    return {"name": caller}


@router.get("/tokens")
def list_tokens(workspace: Here, caller: LoggedIn) -> list[credentials.TokenView]:
    return credentials.tokens(workspace, caller)


@router.post("/tokens")
def create_token(workspace: Here, caller: LoggedIn, body: TokenRequest) -> credentials.NewToken:
    return credentials.add_token(workspace, caller, body.name)


@router.delete("/tokens/{token_id}", status_code=204)
def revoke_token(workspace: Here, caller: LoggedIn, token_id: str) -> None:
    credentials.revoke(workspace, caller, token_id)
