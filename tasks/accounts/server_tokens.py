"""The tokens of model servers. Each can fetch one model's live version and send it images, and do nothing else."""

from sqlalchemy import delete, select

from acclimate.tasks.accounts.accounts import sha256
from acclimate.tasks.accounts.credentials import NewToken, TokenView, checked_name, new_secret
from acclimate.tasks.errors import NotFound
from acclimate.tasks.store import viewers
from acclimate.tasks.store.queries import changes, find
from acclimate.tasks.store.records import MemberRow, ModelRow, ServerTokenRow
from acclimate.tasks.store.viewers import Viewer
from acclimate.tasks.store.workspace import Workspace


def add(workspace: Workspace, model_id: str, name: str) -> NewToken:
    """Make a token. It ends in the model's id, so that a server knows whose images it keeps while the app is down."""
    secret, account = f"{new_secret()}.{model_id}", viewers.current().account
    row = ServerTokenRow(model_id=model_id, name=checked_name(name), secret_sha256=sha256(secret), account=account)
    with workspace.transaction() as session:
        find(session, ModelRow, model_id, "model")
        session.add(row)
    return NewToken(id=row.id, name=row.name, created_at=row.created_at, token=secret)


def browse(workspace: Workspace, model_id: str) -> list[TokenView]:
    with workspace.transaction() as session:
        query = select(ServerTokenRow).filter_by(model_id=find(session, ModelRow, model_id, "model").id)
        return list(map(TokenView.model_validate, session.scalars(query.order_by(ServerTokenRow.created_at))))


def revoke(workspace: Workspace, model_id: str, token_id: str) -> None:
    with workspace.transaction() as session:
        model = find(session, ModelRow, model_id, "model")
        if not changes(session, delete(ServerTokenRow).filter_by(id=token_id, model_id=model.id)):
            raise NotFound("token")


@viewers.unrestricted()
def viewer(workspace: Workspace, secret: str) -> Viewer | None:
    """Return the viewer for a model server's token, or None if the token is not valid.

    A token works only while its creator is in the model's project, so that leaving ends all of their access.
    """
    with workspace.transaction() as session:
        if not (token := session.scalar(select(ServerTokenRow).filter_by(secret_sha256=sha256(secret)))):
            return None
        project_id = session.get_one(ModelRow, token.model_id).project_id
        if token.account and not session.get(MemberRow, (token.account, project_id)):
            return None
    return Viewer(projects={project_id: ""}, served_model=token.model_id)
