// SPDX-License-Identifier: UNLICENSED
pragma solidity 0.8.39;

/// @title FedLDA
/// @author The fedlda authors
/// @notice Orders the phases of private LDA jobs and records what each member committed to.
/// @dev There is no owner and no upgrade. The chain checks who posts, in which phase, how often and
/// by when. It cannot check that a payload is available, that a commitment opens, that the result
/// is right, or that a complaint or a verdict is true: members and the auditor do that off the
/// chain. Members trust the coordinator and the auditor not to collude with a data party. All of
/// this is public. Storage holds what the contract enforces; the events hold the rest.
contract FedLDA {
    enum Phase {
        Join,
        Masks,
        Tags,
        Match,
        Labels,
        Submit,
        Solve,
        Reduce,
        Close,
        Done,
        Failed,
        Disputed
    }

    /// @dev A fixed list, so that a complaint cannot carry anyone's data.
    enum Reason {
        OwnData,
        NoSharedRows,
        Guard,
        Components,
        Degenerate,
        Unavailable,
        Malformed,
        Undecryptable,
        PairCommitment,
        SeedCommitment,
        Position,
        Match,
        CrossCheck,
        DecoyCheck,
        NotScatter,
        Result,
        JointSum,
        OwnBlock,
        CrossBlock,
        LabelSets,
        Holdout,
        Policy,
        Quota,
        Model,
        Drift,
        Other
    }

    enum Verdict {
        None,
        Pass,
        Fail
    }

    /// @dev `members` holds the data parties (the initiator first), the coordinator, then any
    /// auditor. Bit i of `awaited` stands for member i. The block numbers bound a search for the
    /// job's events. `stage` ignores the clock: ask `phase`. `timeout` is in seconds per phase.
    /// `scores` is the job whose models score new rows, or 0.
    struct Job {
        Phase stage;
        Verdict verdict;
        uint8 parties;
        uint32 awaited;
        uint64 deadline;
        uint64 firstBlock;
        uint64 lastBlock;
        uint32 timeout;
        uint64 scores;
        bytes32 resultHash;
        address[] members;
    }

    /// @notice The version of this contract's records.
    uint256 public constant VERSION = 2;

    uint256 private constant MAX_PARTICIPANTS = 15;
    uint256 private constant MAX_METHOD_BYTES = 2048;
    uint256 private constant MAX_LISTED = 256;
    uint256 private constant CID_LENGTH = 36;

    /// @notice How many jobs there are. Their numbers start at 1.
    uint64 public jobCount;

    /// @notice The salted digest of the model that a data party took from a training job.
    mapping(uint256 job => mapping(address party => bytes32)) public modelDigest;

    mapping(uint256 job => Job) private _jobs;
    mapping(uint256 job => mapping(address member => uint256 bit)) private _seats;
    mapping(address initiator => uint64[] jobs) private _created;

    /// @notice A job was created.
    /// @param job The job's number.
    /// @param members The data parties, the coordinator, then any auditor.
    /// @param parties How many of the members are data parties.
    /// @param timeout The seconds allowed for each phase.
    /// @param scores The job whose models score new rows, or 0.
    /// @param method The other terms, which members check before they join.
    event Created(
        uint256 indexed job,
        address[] members,
        uint8 parties,
        uint32 timeout,
        uint64 scores,
        bytes method
    );

    /// @notice A job moved on to a phase, or is done.
    /// @param job The job's number.
    /// @param phase The phase that began.
    /// @param deadline The last second at which a post for it is taken.
    event Entered(uint256 indexed job, Phase phase, uint64 deadline);

    /// @notice A member took its turn.
    /// @param job The job's number.
    /// @param phase The phase that it posted in.
    /// @param sender The member.
    /// @param cid The binary CID of its payload's manifest; empty where there is no payload.
    /// @param words Its key, commitments or digests, in the order of the function's parameters.
    /// @param time The block's time.
    event Posted(
        uint256 indexed job,
        Phase phase,
        address sender,
        bytes cid,
        bytes32[] words,
        uint64 time
    );

    /// @notice A member stopped a job.
    /// @param job The job's number.
    /// @param sender The member.
    /// @param accused Whom it blames; nobody when it only withdraws.
    /// @param reason Why.
    /// @param time The block's time.
    event Complained(
        uint256 indexed job,
        address sender,
        address[] accused,
        Reason reason,
        uint64 time
    );

    /// @notice A missed deadline was put on record.
    /// @param job The job's number.
    event Expired(uint256 indexed job);

    /// @notice The auditor gave its verdict on an ended job.
    /// @param job The job's number.
    /// @param passed Whether every check of the full audit passed.
    /// @param certificateHash The hash of the certificate that says what was checked.
    /// @param time The block's time.
    event Attested(uint256 indexed job, bool passed, bytes32 certificateHash, uint64 time);

    error UnknownJob(uint256 job);
    error BadPartyCount(uint256 participants);
    error BadMember(address member);
    error BadTerms();
    error CannotScore(uint256 trained);
    error WrongPhase(uint256 job, Phase expected, Phase actual);
    error NotMember(uint256 job, address account);
    error NotDue(uint256 job, address sender);
    error BadPost(uint256 job, Phase phase);
    error WrongResult(uint256 job, bytes32 confirmed);
    error WrongModel(uint256 job, bytes32 confirmed);
    error StillRunning(uint256 job, Phase actual);
    error Ended(uint256 job, Phase actual);
    error NotLate(uint256 job, uint64 deadline);

    /// @notice Create a job with the sender as its initiator.
    /// @param participants The other data parties, 1 to 15.
    /// @param coordinator Who matches the tags and solves.
    /// @param auditor Who can check the coordinator's work; zero for nobody.
    /// @param timeout The seconds allowed for each phase.
    /// @param scores The job whose models score new rows, or 0.
    /// @param method The other terms, as versioned bytes that the contract does not read.
    /// @return job The job's number.
    function create(
        address[] calldata participants,
        address coordinator,
        address auditor,
        uint32 timeout,
        uint64 scores,
        bytes calldata method
    ) external returns (uint64 job) {
        if (participants.length == 0 || participants.length > MAX_PARTICIPANTS) {
            revert BadPartyCount(participants.length);
        }
        if (timeout == 0 || method.length > MAX_METHOD_BYTES) revert BadTerms();
        if (scores != 0 && !_canScore(scores, participants)) revert CannotScore(scores);

        job = ++jobCount;
        _created[msg.sender].push(job);
        Job storage record = _jobs[job];
        record.parties = uint8(participants.length + 1);
        record.firstBlock = record.lastBlock = uint64(block.number);
        record.timeout = timeout;
        record.scores = scores;
        _seat(job, msg.sender);
        for (uint256 i = 0; i < participants.length; ++i) _seat(job, participants[i]);
        _seat(job, coordinator);
        if (auditor != address(0)) _seat(job, auditor);

        emit Created(job, record.members, record.parties, timeout, scores, method);
        _enter(job, Phase.Join);
    }

    /// @notice Every member: accept the terms.
    /// @param job The job's number.
    /// @param key An X25519 public key made for this job.
    function join(uint256 job, bytes32 key) external {
        _post(job, Phase.Join, "", _one(key));
    }

    /// @notice Data parties: commit to the masks.
    /// @dev Two peers' commitments are never compared here: the first could frame the second.
    /// @param job The job's number.
    /// @param cid The sender's mask seed, sealed to the data parties.
    /// @param commitments One per data party, in order: to the pair secret with it, and in the
    /// sender's own place, to the seed.
    function commitMasks(uint256 job, bytes calldata cid, bytes32[] calldata commitments) external {
        if (commitments.length != _known(job).parties) revert BadPost(job, Phase.Masks);
        _post(job, Phase.Masks, cid, commitments);
    }

    /// @notice Data parties: send the keyed hashes of their IDs.
    /// @param job The job's number.
    /// @param cid The tags, sealed to the coordinator and the auditor.
    function postTags(uint256 job, bytes calldata cid) external {
        _post(job, Phase.Tags, cid, new bytes32[](0));
    }

    /// @notice Coordinator: tell each data party its rows, and commit to its own two seeds.
    /// @param job The job's number.
    /// @param cid The rows, sealed to each data party, and the seeds, sealed to the auditor.
    /// @param orderCommitment To the seed that shuffles the rows.
    /// @param noiseCommitment To the seed of a protected result's noise.
    function postMatch(
        uint256 job,
        bytes calldata cid,
        bytes32 orderCommitment,
        bytes32 noiseCommitment
    ) external {
        _post(job, Phase.Match, cid, _two(orderCommitment, noiseCommitment));
    }

    /// @notice Data parties: state their shapes. The initiator also sends the label sets.
    /// @param job The job's number.
    /// @param cid The payload.
    /// @param position The initiator's salted commitment to the true set's position; else zero.
    function postLabels(uint256 job, bytes calldata cid, bytes32 position) external {
        bool isInitiator = _seats[job][msg.sender] == 1;
        if (isInitiator == (position == 0)) revert BadPost(job, Phase.Labels);
        _post(job, Phase.Labels, cid, isInitiator ? _one(position) : new bytes32[](0));
    }

    /// @notice Data parties: send their masked rows and products.
    /// @param job The job's number.
    /// @param cid The payload, sealed to the coordinator and the auditor.
    function submit(uint256 job, bytes calldata cid) external {
        _post(job, Phase.Submit, cid, new bytes32[](0));
    }

    /// @notice Coordinator: publish the result. It is never withdrawn.
    /// @param job The job's number.
    /// @param cid The result, sealed to the members.
    /// @param resultHash The salted hash of the projection, eigenvalues and contributions.
    function publish(uint256 job, bytes calldata cid, bytes32 resultHash) external {
        _post(job, Phase.Solve, cid, _one(resultHash));
        _jobs[job].resultHash = resultHash;
    }

    /// @notice Participants: confirm the result, and the model that they took from it.
    /// @param job The job's number.
    /// @param cid Where the terms call for it, the sender's masked part; else empty.
    /// @param resultHash The published hash; in a scoring job, the trained job's.
    /// @param model The salted digest of the sender's model; in a scoring job, the trained one.
    function confirm(uint256 job, bytes calldata cid, bytes32 resultHash, bytes32 model) external {
        _post(job, Phase.Reduce, cid, _two(resultHash, model));
        _confirm(job, resultHash, model);
    }

    /// @notice Initiator: confirm as the participants did, which ends the job as Done.
    /// @param job The job's number.
    /// @param resultHash The published hash; in a scoring job, the trained job's.
    /// @param model The salted digest of the sender's model; in a scoring job, the trained one.
    function close(uint256 job, bytes32 resultHash, bytes32 model) external {
        _post(job, Phase.Close, "", _two(resultHash, model));
        _confirm(job, resultHash, model);
    }

    /// @notice Auditor: give the verdict on an ended job, once.
    /// @param job The job's number.
    /// @param passed Whether every check of the full audit passed.
    /// @param certificateHash The hash of the certificate that says what was checked.
    function attest(uint256 job, bool passed, bytes32 certificateHash) external {
        Phase actual = phase(job);
        if (actual < Phase.Done) revert StillRunning(job, actual);
        Job storage record = _jobs[job];
        bool isAuditor = _seats[job][msg.sender] == 2 << record.parties;
        if (!isAuditor || record.verdict != Verdict.None) revert NotDue(job, msg.sender);

        record.verdict = passed ? Verdict.Pass : Verdict.Fail;
        record.lastBlock = uint64(block.number);
        emit Attested(job, passed, certificateHash, uint64(block.timestamp));
    }

    /// @notice Any member: stop a running job.
    /// @param job The job's number.
    /// @param accused The members that the sender blames, if any.
    /// @param reason Why.
    function complain(uint256 job, address[] calldata accused, Reason reason) external {
        Phase actual = phase(job);
        if (actual >= Phase.Done) revert Ended(job, actual);
        _requireMember(job, msg.sender);
        if (accused.length > _jobs[job].members.length) revert BadPost(job, actual);
        for (uint256 i = 0; i < accused.length; ++i) _requireMember(job, accused[i]);

        _stop(_jobs[job]);
        emit Complained(job, msg.sender, accused, reason, uint64(block.timestamp));
    }

    /// @notice Anyone: put a missed deadline on record.
    /// @dev `phase` shows it anyway, but a chain that mines on demand needs a block to tell time.
    /// @param job The job's number.
    function expire(uint256 job) external {
        Job storage record = _known(job);
        if (record.stage >= Phase.Done) revert Ended(job, record.stage);
        if (block.timestamp <= record.deadline) revert NotLate(job, record.deadline);

        _stop(record);
        emit Expired(job);
    }

    /// @notice A job's members and progress.
    /// @param job The job's number.
    /// @return The record.
    function jobOf(uint256 job) external view returns (Job memory) {
        return _known(job);
    }

    /// @notice The jobs of one initiator, so that nobody has to read those of strangers.
    /// @param initiator Who created them.
    /// @param skip How many of its earliest jobs to leave out.
    /// @return jobs Up to 256 job numbers, oldest first.
    function jobsOf(address initiator, uint256 skip) external view returns (uint64[] memory jobs) {
        uint64[] storage created = _created[initiator];
        uint256 count = created.length > skip ? created.length - skip : 0;
        jobs = new uint64[](count > MAX_LISTED ? MAX_LISTED : count);
        for (uint256 i = 0; i < jobs.length; ++i) jobs[i] = created[skip + i];
    }

    /// @notice Where a job stands, counting a deadline that has passed.
    /// @param job The job's number.
    /// @return The running phase, or Done, Failed or Disputed.
    function phase(uint256 job) public view returns (Phase) {
        Job storage record = _known(job);
        bool late = record.stage < Phase.Done && block.timestamp > record.deadline;
        return late ? _ending(record) : record.stage;
    }

    function _seat(uint256 job, address member) private {
        if (member == address(0) || _seats[job][member] != 0) revert BadMember(member);
        address[] storage members = _jobs[job].members;
        _seats[job][member] = 1 << members.length;
        members.push(member);
    }

    function _post(uint256 job, Phase expected, bytes memory cid, bytes32[] memory words) private {
        Phase actual = phase(job);
        if (actual != expected) revert WrongPhase(job, expected, actual);
        Job storage record = _jobs[job];
        uint256 seat = _seats[job][msg.sender];
        if (record.awaited & seat == 0) revert NotDue(job, msg.sender);
        if (!_fits(cid, expected)) revert BadPost(job, expected);

        record.awaited ^= uint32(seat);
        record.lastBlock = uint64(block.number);

        emit Posted(job, expected, msg.sender, cid, words, uint64(block.timestamp));
        if (record.awaited == 0) _enter(job, _after(record, expected));
    }

    function _confirm(uint256 job, bytes32 resultHash, bytes32 model) private {
        uint256 trained = _jobs[job].scores;
        if (resultHash != _jobs[trained == 0 ? job : trained].resultHash) {
            revert WrongResult(job, resultHash);
        }
        if (trained == 0) modelDigest[job][msg.sender] = model;
        else if (model != modelDigest[trained][msg.sender]) revert WrongModel(job, model);
    }

    function _enter(uint256 job, Phase next) private {
        Job storage record = _jobs[job];
        record.stage = next;
        record.awaited = uint32(_due(record, next));
        record.deadline = uint64(block.timestamp) + record.timeout;
        emit Entered(job, next, record.deadline);
    }

    function _stop(Job storage record) private {
        record.stage = _ending(record);
        record.lastBlock = uint64(block.number);
    }

    function _known(uint256 job) private view returns (Job storage record) {
        record = _jobs[job];
        if (record.parties == 0) revert UnknownJob(job);
    }

    function _requireMember(uint256 job, address account) private view {
        if (_seats[job][account] == 0) revert NotMember(job, account);
    }

    function _canScore(uint256 job, address[] calldata participants) private view returns (bool) {
        Job storage trained = _jobs[job];
        if (trained.stage != Phase.Done || trained.scores != 0) return false;
        if (trained.verdict == Verdict.Fail) return false;
        if (trained.parties != participants.length + 1) return false;
        for (uint256 i = 0; i < participants.length; ++i) {
            if (trained.members[i + 1] != participants[i]) return false;
        }
        return trained.members[0] == msg.sender;
    }

    function _due(Job storage record, Phase next) private view returns (uint256) {
        uint256 coordinator = 1 << record.parties;
        if (next == Phase.Join) return (1 << record.members.length) - 1;
        if (next == Phase.Match || next == Phase.Solve) return coordinator;
        if (next == Phase.Reduce) return coordinator - 2;
        if (next == Phase.Close) return 1;
        return next == Phase.Done ? 0 : coordinator - 1;
    }

    function _after(Job storage record, Phase current) private view returns (Phase) {
        if (current == Phase.Match && record.scores != 0) return Phase.Reduce;
        return Phase(uint8(current) + 1);
    }

    /// @dev A scoring job posts no result, so it can only fail.
    function _ending(Job storage record) private view returns (Phase) {
        bool published = record.stage > Phase.Solve && record.scores == 0;
        return published ? Phase.Disputed : Phase.Failed;
    }

    /// @dev Whether Reduce carries a payload depends on the method, which members check.
    function _fits(bytes memory cid, Phase current) private pure returns (bool) {
        if (cid.length == CID_LENGTH) return true;
        return cid.length == 0 && (current == Phase.Join || current >= Phase.Reduce);
    }

    function _one(bytes32 word) private pure returns (bytes32[] memory words) {
        words = new bytes32[](1);
        words[0] = word;
    }

    function _two(bytes32 first, bytes32 second) private pure returns (bytes32[] memory words) {
        words = new bytes32[](2);
        (words[0], words[1]) = (first, second);
    }
}
