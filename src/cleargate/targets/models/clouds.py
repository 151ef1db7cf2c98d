"""`bedrock/…` and `vertex/…`: Claude's Messages API, as Amazon and Google serve it."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from cleargate.credentials import Environment, aws_region
from cleargate.targets.models.anthropic import VERSION, Anthropic
from cleargate.targets.models.dialect import FILTERED, Completion
from cleargate.targets.models.protocol import Chat

if TYPE_CHECKING:
    import httpx


class _OnCloud(Anthropic):
    """The model is named in the path, and the API's version in the body."""

    def headers(self, key: str | None, url: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def body(self, chat: Chat) -> dict[str, Any]:
        body = super().body(chat)
        del body["model"]
        return {"anthropic_version": VERSION} | body


class Bedrock(_OnCloud):
    base_url = "https://bedrock-runtime.us-east-1.amazonaws.com"
    key_name = "AWS_BEARER_TOKEN_BEDROCK"
    other_credentials = "AWS's usual keys, profile or role"
    body_headers = ("anthropic-version", "anthropic-beta")

    def location(self, environment: Environment) -> dict[str, str]:
        return {"AWS_REGION": aws_region(environment) or ""}

    def server(self, environment: Environment) -> str:
        return f"https://bedrock-runtime.{aws_region(environment)}.amazonaws.com"

    def path(self, base: str) -> str:
        return f"{base}/model/{quote(self.name, safe=':')}/invoke"

    def auth(self, environment: Environment) -> "httpx.Auth | None":
        from cleargate.targets.http.aws_signature import aws_signature

        return aws_signature("bedrock", environment)

    def body(self, chat: Chat) -> dict[str, Any]:
        body = super().body(chat)
        body.pop("stream", None)  # the route says that, and Bedrock refuses the key
        return body

    def read(self, data: Any) -> Completion:
        completion = super().read(data)
        if data.get("amazon-bedrock-guardrailAction") == "INTERVENED":
            return replace(completion, flaw=FILTERED)
        return completion


class Vertex(_OnCloud):
    base_url = "https://aiplatform.googleapis.com/v1"
    key_name = "GOOGLE_OAUTH_ACCESS_TOKEN"
    other_credentials = "Google's default credentials, with the 'vertex' extra"
    body_headers = ("anthropic-version",)

    def location(self, environment: Environment) -> dict[str, str]:
        names = ("ANTHROPIC_VERTEX_PROJECT_ID", "CLOUD_ML_REGION")
        return {name: environment.get(name) or "" for name in names}

    def server(self, environment: Environment) -> str:
        region = environment.get("CLOUD_ML_REGION")
        if region == "global":
            return self.base_url
        if region in ("us", "eu"):
            return f"https://aiplatform.{region}.rep.googleapis.com/v1"
        return f"https://{region}-aiplatform.googleapis.com/v1"

    def path(self, base: str) -> str:
        place = "projects/${ANTHROPIC_VERTEX_PROJECT_ID}/locations/${CLOUD_ML_REGION}"
        model = quote(self.name, safe="@:")
        return f"{base or '/v1'}/{place}/publishers/anthropic/models/{model}:rawPredict"

    def auth(self, environment: Environment) -> "httpx.Auth | None":
        from cleargate.targets.http.google_token import google_token

        return google_token(environment)
