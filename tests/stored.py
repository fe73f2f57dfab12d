"""A stored consortium: its chain replayed, and its members ready for further jobs."""

import shutil
from pathlib import Path

import pandas as pd
from eth_account import Account

from bench import Bench
from fedlda.compute import open_executor
from fedlda.files import read_json as read_document
from fedlda.ledger.embedded import ChainRecord, EmbeddedProvider
from fedlda.store.blocks import FolderStore
from fedlda.tasks.formats import ledger_at
from helpers import read_json

FORMATS = Path(__file__).parent / "formats"


class StoredBench(Bench):
    def __init__(self, stack, folder, version):
        self.folder = shutil.copytree(FORMATS / f"{version}/consortium", folder / "consortium")
        names, stored = ("bank", "shop", "telco"), read_json(self.folder / "keys.json")
        self.frames = [pd.read_csv(self.folder / f"{name}.csv") for name in names]
        self.provider = EmbeddedProvider()
        assert not self.provider.replay(read_document(self.folder / "record.json", ChainRecord))
        self.chain = self.provider.connect()
        self.accounts = list(map(Account.from_key, stored["keys"]))
        self.addresses = [account.address for account in self.accounts]
        self.ledger = ledger_at(self.chain, stored["contract"])
        self.consents, self.stores = {}, [FolderStore(self.folder / "store")]
        self.executor = stack.enter_context(open_executor())
        stack.callback(self.chain.stop)

    def at(self, number):
        self.number = number
        self.terms = self.history.job.terms
        return self
