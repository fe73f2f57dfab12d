import { expect } from "chai";
import { globalOptions, network } from "hardhat";
import shipped from "../../offchain/fedlda/ledger/FedLDA.json" with { type: "json" };

const { ethers } = await network.create();

const NAMES = "Join Masks Tags Match Labels Submit Solve Reduce Close Done Failed Disputed";
const Phase = Object.fromEntries(NAMES.split(" ").map((name, number) => [name, number]));
const CID = "0x01711220" + "ab".repeat(32);
const [KEY, POSITION, RESULT] = ["key", "position", "result"].map(ethers.id);
const { ZeroAddress, ZeroHash } = ethers;
const METHOD = ethers.toUtf8Bytes('{"version":2}');
const modelOf = (member) => ethers.id(member.address);

describe("FedLDA", () => {
  let contract, bank, shop, telco, coordinator, auditor, stranger, everyone;

  beforeEach(async () => {
    everyone = await ethers.getSigners();
    [bank, shop, telco, coordinator, auditor, stranger] = everyone;
    contract = await ethers.deployContract("FedLDA");
  });

  const as = (member) => contract.connect(member);
  const create = (terms = {}, participants = [shop, telco], sender = bank) => {
    const { timeout = 600, scores = 0, method = METHOD } = terms;
    return as(sender).create(participants, coordinator, auditor, timeout, scores, method);
  };
  const reverts = (call, error) => expect(call).to.be.revertedWithCustomError(contract, error);
  const pass = async (seconds) => {
    await ethers.provider.send("evm_increaseTime", [seconds]);
    await ethers.provider.send("evm_mine");
  };

  function turns(job, joint = false) {
    const parties = [bank, shop, telco];
    return [
      [[...parties, coordinator, auditor], (m) => as(m).join(job, KEY)],
      [parties, (m) => as(m).commitMasks(job, CID, [KEY, KEY, KEY])],
      [parties, (m) => as(m).postTags(job, CID)],
      [[coordinator], (m) => as(m).postMatch(job, CID, KEY, POSITION)],
      [parties, (m) => as(m).postLabels(job, CID, m === bank ? POSITION : ZeroHash)],
      [parties, (m) => as(m).submit(job, CID)],
      [[coordinator], (m) => as(m).publish(job, CID, RESULT)],
      [[shop, telco], (m) => as(m).confirm(job, joint ? CID : "0x", RESULT, modelOf(m))],
      [[bank], (m) => as(m).close(job, RESULT, modelOf(m))],
    ];
  }

  async function reach(goal, job = 1, joint = false) {
    for (let now; (now = Number(await contract.phase(job))) < goal; ) {
      const [due, post] = turns(job, joint)[now];
      for (const member of due) await post(member);
    }
  }

  it("is the code that the package ships", async function () {
    if (globalOptions.coverage) return this.skip();
    expect(await ethers.provider.getCode(contract)).to.equal("0x" + shipped.runtime);
  });

  describe("create", () => {
    it("records the members and terms, and starts Join", async () => {
      await expect(create()).to.emit(contract, "Created");
      const job = await contract.jobOf(1);
      const members = [bank, shop, telco, coordinator, auditor].map((m) => m.address);
      expect([...job.members]).to.deep.equal(members);
      expect([job.parties, job.awaited, job.timeout]).to.deep.equal([3, 0b11111, 600]);
      expect(await contract.phase(1)).to.equal(Phase.Join);
    });

    it("needs no auditor, and takes 15 participants but not 0 or 16", async () => {
      const many = Array.from({ length: 16 }, () => ethers.Wallet.createRandom().address);
      await contract.create(many.slice(1), coordinator, ZeroAddress, 600, 0, METHOD);
      expect((await contract.jobOf(1)).awaited).to.equal(2 ** 17 - 1);
      await reverts(create({}, many), "BadPartyCount").withArgs(16);
      await reverts(create({}, []), "BadPartyCount").withArgs(0);
    });

    it("refuses one address in two roles, and the zero address", async () => {
      for (const member of [bank, shop, coordinator, auditor, ZeroAddress]) {
        await reverts(create({}, [shop, member]), "BadMember").withArgs(member);
      }
    });

    it("refuses terms that make no sense", async () => {
      await reverts(create({ timeout: 0 }), "BadTerms");
      await reverts(create({ method: new Uint8Array(2049) }), "BadTerms");
    });

    it("lists each initiator's own jobs, a page at a time", async () => {
      await create({}, [shop], stranger);
      for (let i = 0; i < 258; ++i) await create({}, [shop]);
      expect(await contract.jobsOf(stranger, 0)).to.deep.equal([1]);
      expect(await contract.jobsOf(stranger, 5)).to.deep.equal([]);
      expect((await contract.jobsOf(bank, 0)).length).to.equal(256);
      expect(await contract.jobsOf(bank, 256)).to.deep.equal([258, 259]);
    }).timeout(240_000);

    it("knows no other job", async () => {
      await reverts(contract.phase(0), "UnknownJob");
      await reverts(contract.join(1, KEY), "UnknownJob");
    });
  });

  describe("posts", () => {
    it("takes each from the members due, once, in its own phase", async () => {
      await create();
      for (const [now, [due, post]] of turns(1).entries()) {
        for (const [other, [[member], postOther]] of turns(1).entries()) {
          if (other !== now) await reverts(postOther(member), "WrongPhase").withArgs(1, other, now);
        }
        for (const member of everyone.slice(0, 6).filter((m) => !due.includes(m))) {
          await reverts(post(member), "NotDue").withArgs(1, member);
        }
        for (const member of due.slice(1)) {
          await expect(post(member)).to.emit(contract, "Posted").and.not.emit(contract, "Entered");
          await reverts(post(member), "NotDue");
        }
        await expect(post(due[0])).to.emit(contract, "Entered");
      }
      expect(await contract.phase(1)).to.equal(Phase.Done);
      expect((await contract.jobOf(1)).resultHash).to.equal(RESULT);
      for (const party of [bank, shop, telco]) {
        expect(await contract.modelDigest(1, party)).to.equal(modelOf(party));
      }
    });

    it("refuses a post of the wrong shape", async () => {
      await create();
      await reach(Phase.Masks);
      await reverts(contract.commitMasks(1, CID, [KEY]), "BadPost");
      await reverts(contract.commitMasks(1, CID + "00", [KEY, KEY, KEY]), "BadPost");
      await reverts(contract.commitMasks(1, "0x", [KEY, KEY, KEY]), "BadPost");
      await reach(Phase.Labels);
      await reverts(contract.postLabels(1, CID, ZeroHash), "BadPost");
      await reverts(as(shop).postLabels(1, CID, POSITION), "BadPost");
      await reach(Phase.Reduce);
      await reverts(as(shop).confirm(1, "0x01", RESULT, KEY), "BadPost");
    });

    it("takes confirmations of the published result only", async () => {
      await create();
      await reach(Phase.Reduce);
      await reverts(as(shop).confirm(1, "0x", KEY, KEY), "WrongResult");
      await reach(Phase.Close);
      await reverts(contract.close(1, KEY, KEY), "WrongResult");
    });

    it("keeps jobs apart", async () => {
      await create();
      await create({}, [stranger]);
      await reach(Phase.Solve);
      await reverts(as(shop).join(2, KEY), "NotDue");
      await contract.complain(2, [], 0);
      expect(await contract.phase(1)).to.equal(Phase.Solve);
    });
  });

  describe("endings", () => {
    for (const [stage, ending] of [
      ["Join", "Failed"],
      ["Solve", "Failed"],
      ["Reduce", "Disputed"],
      ["Close", "Disputed"],
    ]) {
      it(`a complaint in ${stage} leaves the job ${ending}`, async () => {
        await create();
        await reach(Phase[stage]);
        await expect(as(shop).complain(1, [bank, telco], 12)).to.emit(contract, "Complained");
        expect(await contract.phase(1)).to.equal(Phase[ending]);
        await reverts(contract.complain(1, [], 0), "Ended");
      });

      it(`a missed deadline in ${stage} leaves the job ${ending}`, async () => {
        await create();
        await reach(Phase[stage]);
        await pass(590);
        await reverts(contract.expire(1), "NotLate");
        await pass(11);
        expect(await contract.phase(1)).to.equal(Phase[ending]);
        const [[late], post] = turns(1)[Phase[stage]];
        await reverts(post(late), "WrongPhase");
        await expect(as(stranger).expire(1)).to.emit(contract, "Expired");
        expect((await contract.jobOf(1)).stage).to.equal(Phase[ending]);
        await reverts(contract.expire(1), "Ended");
      });
    }

    it("takes complaints from members about members", async () => {
      await create();
      await reverts(as(stranger).complain(1, [], 0), "NotMember");
      await reverts(contract.complain(1, [stranger], 0), "NotMember");
      await reverts(contract.complain(1, Array(6).fill(shop), 0), "BadPost");
    });

    it("Done is final", async () => {
      await create();
      await reach(Phase.Done);
      await pass(10_000);
      expect(await contract.phase(1)).to.equal(Phase.Done);
      await reverts(contract.complain(1, [], 0), "Ended");
    });
  });

  describe("the verdict", () => {
    it("comes from the auditor, once, when the job has ended", async () => {
      await create();
      await reverts(as(auditor).attest(1, true, KEY), "StillRunning").withArgs(1, Phase.Join);
      await reach(Phase.Done);
      for (const other of [bank, coordinator, stranger]) {
        await reverts(as(other).attest(1, true, KEY), "NotDue");
      }
      await expect(as(auditor).attest(1, true, KEY)).to.emit(contract, "Attested");
      expect((await contract.jobOf(1)).verdict).to.equal(1);
      await reverts(as(auditor).attest(1, false, KEY), "NotDue");
    });

    it("can be given on a job that ran out of time", async () => {
      await create();
      await pass(601);
      await as(auditor).attest(1, false, KEY);
      expect((await contract.jobOf(1)).verdict).to.equal(2);
    });

    it("bars scoring with the models of a job that failed its audit", async () => {
      await create();
      await reach(Phase.Done);
      await as(auditor).attest(1, false, KEY);
      await reverts(create({ scores: 1 }), "CannotScore");
    });
  });

  describe("scoring", () => {
    const scoring = { scores: 1 };

    it("needs a Done training job with the same data parties", async () => {
      await create();
      await reverts(create(scoring), "CannotScore");
      await reach(Phase.Done);
      await reverts(create(scoring, [shop]), "CannotScore");
      await reverts(create(scoring, [shop, stranger]), "CannotScore");
      await reverts(create(scoring, [shop, telco], stranger), "CannotScore");
      await create(scoring);
      await reach(Phase.Done, 2, true);
      await reverts(create({ ...scoring, scores: 2 }), "CannotScore");
    });

    it("goes from Match to Reduce, confirms the trained result, and can only fail", async () => {
      await create();
      await reach(Phase.Done);
      await create(scoring);
      await reach(Phase.Labels, 2);
      expect(await contract.phase(2)).to.equal(Phase.Reduce);
      await reverts(as(shop).confirm(2, CID, ZeroHash, modelOf(shop)), "WrongResult");
      await reverts(as(shop).confirm(2, CID, RESULT, modelOf(telco)), "WrongModel");
      await contract.complain(2, [], 0);
      expect(await contract.phase(2)).to.equal(Phase.Failed);
    });
  });
});
