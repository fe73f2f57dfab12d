"""Compile the contract into the artifact that ships in the wheel."""

import json
from pathlib import Path

import solcx

ROOT = Path(__file__).resolve().parent.parent
ARTIFACT = ROOT / "offchain/fedlda/ledger/FedLDA.json"


def compile_artifact() -> str:
    settings = json.loads((ROOT / "contracts/settings.json").read_text())
    wanted = ["abi", "evm.bytecode.object", "evm.deployedBytecode.object"]
    output = solcx.compile_standard(
        {
            "language": "Solidity",
            "sources": {"FedLDA.sol": {"content": (ROOT / "contracts/FedLDA.sol").read_text()}},
            "settings": settings | {"outputSelection": {"*": {"FedLDA": wanted}}},
        },
        solc_binary=ROOT / "scripts/solc.js",
    )
    contract = output["contracts"]["FedLDA.sol"]["FedLDA"]
    artifact = {
        "abi": contract["abi"],
        "bytecode": contract["evm"]["bytecode"]["object"],
        "runtime": contract["evm"]["deployedBytecode"]["object"],
    }
    return json.dumps(artifact, indent=1) + "\n"


if __name__ == "__main__":
    ARTIFACT.write_text(compile_artifact())
