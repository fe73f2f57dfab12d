"""A chain inside this process: eth-tester's EVM, with free gas and one transaction a block."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from eth.vm.forks.berlin import BerlinVM
from eth_tester import PyEVMBackend
from eth_utils.address import to_canonical_address, to_checksum_address
from web3.providers import BaseProvider
from web3.types import RPCEndpoint, RPCResponse

from fedlda.ledger.chain import Chain
from fedlda.version import FORMAT

_GENESIS = {"difficulty": 1 << 17, "gas_limit": 30_000_000, "timestamp": 1}
_ZERO = bytes(20)


class RecordedBlock(msgspec.Struct, frozen=True):
    """One block. Replaying its transaction at its time gives its hash."""

    number: int
    time: Annotated[int, msgspec.Meta(ge=0, le=2**34)]
    hash: str
    sender: str
    transaction: str


class ChainRecord(msgspec.Struct, frozen=True):
    version: int
    blocks: Annotated[list[RecordedBlock], msgspec.Meta(max_length=1000)]


class _Rules(BerlinVM):
    @classmethod
    def validate_header(cls, header: Any, parent_header: Any) -> None:
        """Blocks may share a second. Otherwise the clock would gain one with each post."""


def _hex(data: bytes) -> str:
    return f"0x{data.hex()}"


class EmbeddedProvider(BaseProvider):
    """Answers the calls that `Chain` makes. eth-tester's own provider searches every block."""

    def __init__(self) -> None:
        super().__init__()
        state = PyEVMBackend.generate_genesis_state({"balance": 0}, 1)
        self._evm: Any = PyEVMBackend(_GENESIS, state, ((0, _Rules),)).chain
        self._lock = threading.Lock()
        self.clock: Callable[[], float] = time.time
        self._headers = [self._evm.get_canonical_head()]
        self._nonces: dict[bytes, int] = {}
        self._receipts: dict[str, dict[str, Any]] = {}
        self._entries: list[RecordedBlock] = []
        self._methods: dict[str, Callable[..., Any]] = {
            "eth_chainId": lambda: self._evm.chain_id,
            "eth_gasPrice": lambda: 0,
            "eth_getBlockByNumber": self._block,
            "eth_getCode": lambda at, _: self._evm.get_vm().state.get_code(
                to_canonical_address(at)
            ),
            "eth_getLogs": self._logs,
            "eth_getTransactionByHash": self._receipts.get,
            "eth_getTransactionCount": lambda of, _: self._nonces.get(to_canonical_address(of), 0),
            "eth_getTransactionReceipt": self._receipts.get,
            "eth_sendRawTransaction": lambda raw: self.mine(raw, int(self.clock())),
        }

    def connect(self) -> Chain:
        return Chain(self, "the embedded chain", embedded=True)

    def record(self) -> ChainRecord:
        with self._lock:
            return ChainRecord(FORMAT, list(self._entries))

    def replay(self, record: ChainRecord) -> RecordedBlock | None:
        """Mine what can be mined. Returns the first entry that does not come out as recorded."""
        broken = None
        for entry in record.blocks:
            with suppress(Exception):  # damaged bytes can fail in any layer of the EVM
                self.mine(entry.transaction, entry.time)
            if self._entries[-1:] != [entry]:
                broken = broken or entry
        return broken

    def make_request(self, method: RPCEndpoint, params: Any) -> RPCResponse:
        with self._lock:
            if method == "eth_call":
                return self._call(params[0])
            return {"jsonrpc": "2.0", "id": 0, "result": self._methods[method](*params)}

    def mine(self, raw: str, at: int) -> str:
        evm = self._evm
        transaction = _Rules.get_transaction_builder().decode(bytes.fromhex(raw[2:]))
        # The open block took both from the clock, and a replay must not depend on that.
        at = max(at, self._headers[-1].timestamp)
        evm.header = evm.header.copy(timestamp=at, difficulty=_GENESIS["difficulty"])
        _, receipt, computation = evm.apply_transaction(transaction)
        header = evm.mine_block().header
        self._headers.append(header)
        self._nonces[transaction.sender] = transaction.nonce + 1
        place = {
            "blockNumber": header.block_number,
            "blockHash": _hex(header.hash),
            "transactionHash": _hex(transaction.hash),
        }
        logs = [
            place
            | {
                "address": _hex(log.address),
                "topics": [f"0x{topic:064x}" for topic in log.topics],
                "data": _hex(log.data),
                "logIndex": index,
                "transactionIndex": 0,
            }
            for index, log in enumerate(receipt.logs)
        ]
        self._receipts[_hex(transaction.hash)] = place | {
            "status": int(computation.is_success),
            "gasUsed": receipt.gas_used,
            "contractAddress": _hex(computation.msg.storage_address),
            "logs": logs,
        }
        sender = to_checksum_address(transaction.sender)
        self._entries.append(
            RecordedBlock(header.block_number, header.timestamp, _hex(header.hash), sender, raw)
        )
        return _hex(transaction.hash)

    def _block(self, number: str, _: bool) -> dict[str, Any]:
        header = self._headers[-1 if number == "latest" else int(number, 16)]
        return {
            "number": header.block_number,
            "timestamp": header.timestamp,
            "hash": _hex(header.hash),
            "parentHash": _hex(header.parent_hash),
        }

    def _logs(self, query: dict[str, Any]) -> list[dict[str, Any]]:
        blocks = range(int(query["fromBlock"], 16), int(query["toBlock"], 16) + 1)
        wanted = query["address"][0].lower(), query["topics"][1:2]
        return [
            log
            for receipt in self._receipts.values()
            for log in receipt["logs"]
            if log["blockNumber"] in blocks and (log["address"], log["topics"][1:2]) == wanted
        ]

    def _call(self, call: dict[str, str]) -> RPCResponse:
        vm = self._evm.get_vm(self._headers[-1])
        to, data = to_canonical_address(call["to"]), bytes.fromhex(call["data"][2:])
        sender = to_canonical_address(call.get("from", _ZERO))
        done = vm.execute_bytecode(sender, 0, 10**7, to, sender, 0, data, vm.state.get_code(to))
        if done.is_error:
            return {"error": {"code": 3, "message": f"execution reverted: {_hex(done.output)}"}}
        return {"result": _hex(done.output)}
