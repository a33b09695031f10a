"""The REST endpoints for wallets."""

from decimal import Decimal

from django.shortcuts import get_object_or_404
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from runs.usage import wallets
from runsite.accounts.models import Wallet
from runsite.api.fields import NullableTextField, USDField
from runsite.api.permissions import IsServerAdmin
from runsite.api.serializers import BaseModelSerializer, StrictSerializer
from runsite.api.viewsets import BaseViewSet
from runsite.lib.errors import InvalidRequestError


class WalletSerializer(BaseModelSerializer):
    user = NullableTextField()
    project = NullableTextField()
    available_usd = USDField(allow_null=True)

    class Meta:
        model = Wallet
        fields = [
            "id",
            "user",
            "project",
            "limit_usd",
            "spent_usd",
            "assumed_usd",
            "held_usd",
            "synthesis_held_usd",
            "available_usd",
            "allowance_usd",
            "renews_on",
        ]


class NewLimitSerializer(StrictSerializer):
    limit_usd = USDField(min_value=Decimal(0), allow_null=True, help_text="The limit on total spending.")
    allowance_usd = USDField(min_value=Decimal(0), allow_null=True, help_text="The limit for each calendar month.")


class TopUpSerializer(StrictSerializer):
    amount_usd = USDField(min_value=Decimal(0))


class WalletViewSet(BaseViewSet):
    @extend_schema(responses=WalletSerializer(many=True))
    def list_wallets(self, request: Request) -> Response:
        """List your wallet and those of your projects."""
        return self.build_page_response(WalletSerializer, wallets.list_visible_wallets(self.user))


class WalletAdminViewSet(BaseViewSet):
    permission_classes = [IsServerAdmin]

    @extend_schema(request=NewLimitSerializer, responses=WalletSerializer)
    def limit_wallet(self, request: Request, pk: int) -> Response:
        """Set a wallet's limit or its monthly allowance. For server admins."""
        data = self.validate_body(NewLimitSerializer)
        if len(data) != 1:
            raise InvalidRequestError("Give either `limit_usd` or `allowance_usd`, or null for none.")
        wallet = get_object_or_404(Wallet, pk=pk)
        if "limit_usd" in data:
            wallet = wallets.set_limit(wallet.pk, data["limit_usd"], user=self.user)
        else:
            wallet = wallets.set_allowance(wallet.pk, data["allowance_usd"], user=self.user)
        return self.build_response(WalletSerializer, wallet)

    @extend_schema(request=TopUpSerializer, responses=WalletSerializer)
    def top_up_wallet(self, request: Request, pk: int) -> Response:
        """Raise a wallet's limit. A wallet that had no limit can then spend only this amount. For server admins."""
        data = self.validate_body(TopUpSerializer)
        wallet = get_object_or_404(Wallet, pk=pk)
        wallet = wallets.top_up(wallet.pk, data["amount_usd"], user=self.user)
        return self.build_response(WalletSerializer, wallet)


urlpatterns = [
    path("wallets/", WalletViewSet.as_view({"get": "list_wallets"})),
    path("wallets/<int:pk>/", WalletAdminViewSet.as_view({"patch": "limit_wallet"})),
    path("wallets/<int:pk>/top-up/", WalletAdminViewSet.as_view({"post": "top_up_wallet"})),
]
