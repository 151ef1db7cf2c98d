"""What answers cost: at the suite's price, or else by the list that genai-prices ships."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cleargate.model.trace import Tokens
from cleargate.suite.model_spec import Price
from cleargate.targets.http.address import is_loopback
from cleargate.targets.models.dialect import pricing_of

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

MILLION = 1_000_000
_SAMPLE = 1000  # tokens: few enough to fall in a price's first tier


class Tariff:
    """`url` is the server's; None for a model on this machine. `params` may ask for a tier.

    With `else_by_name`, a server that is not listed is taken to charge what the model's maker does.
    """

    def __init__(
        self,
        name: str,
        url: str | None,
        stated: Price | None,
        params: dict[str, Any] | None = None,
        *,
        else_by_name: bool = False,
    ) -> None:
        self._else_by_name = else_by_name
        self._asked = pricing_of(params or {})
        self._name = name
        self._url = url
        self._stated = stated

    def price(self) -> Price | None:
        """Returns the plain rates: no discount for cached prompts, no surcharge for long ones."""
        listed = self._listed
        if not listed:
            return self._stated
        scale = MILLION // _SAMPLE
        return Price(
            input=float(listed.input_price * scale), output=float(listed.output_price * scale)
        )

    def cost(self, tokens: Tokens, served: Mapping[str, str] | None = None) -> float | None:
        """`served` is the tier and speed that the response names, which is what is billed."""
        price = self._stated
        if price and price.input == price.output == 0:
            return 0.0
        if tokens.input is None or tokens.output is None:
            return None
        if price:
            return (tokens.input * price.input + tokens.output * price.output) / MILLION
        listed = self._listed
        if not listed:
            return None
        from genai_prices import Usage

        try:
            usage = Usage(
                input_tokens=tokens.input,
                output_tokens=tokens.output,
                cache_read_tokens=tokens.cache_read or 0,
                cache_write_tokens=tokens.cache_write or 0,
                cache_write_1h_tokens=tokens.cache_write_1h or 0,
            )
            context = {**self._asked, **(served or {})}
            priced = listed.model.calc_price(usage, listed.provider, price_context=context)
            return float(priced.total_price)
        except ValueError:  # the server's counts contradict each other
            return None

    @cached_property
    def _listed(self) -> "PriceCalculation | None":
        if self._stated:
            return None
        # By address, since the same model costs more or less on another host.
        listed = None
        if self._url and not is_loopback(self._url):
            listed = self._listed_at(self._url)
        if not listed and self._else_by_name:
            return self._listed_at(None)
        return listed

    def _listed_at(self, url: str | None) -> "PriceCalculation | None":
        from genai_prices import Usage, calc_price

        sample = Usage(input_tokens=_SAMPLE, output_tokens=_SAMPLE)
        try:
            return calc_price(sample, self._name, provider_api_url=url, price_context=self._asked)
        except LookupError:
            return None
