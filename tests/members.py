"""A consortium whose keys open quickly, and whose one-off commands run in this process."""

import json

import nodes
from consortium import Consortium
from fedlda.ledger.accounts import new_account
from helpers import cli


class QuickConsortium(Consortium):
    def set_up(self):
        for seat in range(5):
            account = new_account()
            self.key(seat).write_text(json.dumps(account.encrypt(self.password, iterations=2)))
            self.addresses.append(account.address)
            nodes.fund(self.rpc, account.address)
        self.contract = self.ask(0, "deploy")
        return self

    def ask(self, seat, *arguments):
        return cli(*arguments, env=self.environment(seat)).stdout.strip()

    def refusal(self, seat, *arguments, status=2, **env):
        return cli(*arguments, env=self.environment(seat) | env, status=status).stderr

    def sent(self, seat):
        return int(
            nodes.rpc(self.rpc, "eth_getTransactionCount", self.addresses[seat], "latest"), 16
        )
