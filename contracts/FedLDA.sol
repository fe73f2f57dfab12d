// SPDX-License-Identifier: UNLICENSED
pragma solidity 0.8.39;

/// @title FedLDA
/// @author The fedlda authors
/// @notice Orders the phases of private LDA jobs and records what each member committed to.
/// @dev There is no owner and no upgrade. The chain checks who posts, in which phase, how often and
/// by when. It cannot check that a payload is available, that a commitment opens, that the result
/// is right, or that a complaint is true: members and the auditor do that off the chain. Members
/// trust the coordinator and the auditor not to collude with a data party. All of this is public.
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
        JointSum
    }

    enum Shrinkage {
        IfSingular,
        Auto,
        Fixed
    }

    /// @dev `timeout` is in seconds per phase. `components` 0 keeps all. `minEigenvalue` and
    /// `shrinkageAmount` have 18 decimals. `scores` is the job whose models score new rows, or 0.
    struct Terms {
        uint32 timeout;
        uint8 components;
        uint8 labelSets;
        bool clearLabels;
        bool joint;
        bool acceptExposure;
        bool exactIds;
        Shrinkage shrinkage;
        uint64 shrinkageAmount;
        uint64 scores;
        uint128 minEigenvalue;
    }

    /// @dev `members` holds the data parties (the initiator first), the coordinator, then any
    /// auditor. Bit i of `awaited` stands for member i. The block numbers bound a search for the
    /// job's events. `stage` ignores the clock: ask `phase`.
    struct Job {
        Phase stage;
        uint8 parties;
        uint32 awaited;
        uint64 deadline;
        uint64 firstBlock;
        uint64 lastBlock;
        bytes32 resultHash;
        Terms terms;
        address[] members;
    }

    /// @dev `words` holds the key or the commitments that the phase calls for.
    struct Post {
        bytes cid;
        bytes32[] words;
    }

    /// @notice The version of this contract's records.
    uint256 public constant VERSION = 1;

    uint256 private constant MAX_PARTICIPANTS = 15;
    uint256 private constant MAX_COMPONENTS = 99;
    uint256 private constant MAX_LABEL_SETS = 64;
    uint256 private constant CID_LENGTH = 36;
    uint256 private constant ONE = 1e18;

    /// @notice How many jobs there are. Their numbers start at 1.
    uint256 public jobCount;

    mapping(uint256 job => Job) private _jobs;
    mapping(uint256 job => mapping(address member => uint256 bit)) private _seats;
    mapping(uint256 job => mapping(Phase => mapping(address member => Post))) private _posts;

    /// @notice A job was created.
    /// @param job The job's number.
    /// @param members The data parties, the coordinator, then any auditor.
    /// @param parties How many of the members are data parties.
    /// @param terms What the members agree to by joining.
    event Created(uint256 indexed job, address[] members, uint8 parties, Terms terms);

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
    /// @param words Its key or commitments.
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
    error Ended(uint256 job, Phase actual);
    error NotLate(uint256 job, uint64 deadline);

    /// @notice Create a job with the sender as its initiator.
    /// @param participants The other data parties, 1 to 15.
    /// @param coordinator Who matches the tags and solves.
    /// @param auditor Who can check the coordinator's work; zero for nobody.
    /// @param terms What the members agree to by joining.
    /// @return job The job's number.
    function create(
        address[] calldata participants,
        address coordinator,
        address auditor,
        Terms calldata terms
    ) external returns (uint256 job) {
        uint256 count = participants.length;
        if (count == 0 || count > MAX_PARTICIPANTS) revert BadPartyCount(count);
        if (!_areSound(terms)) revert BadTerms();
        if (terms.scores != 0 && !_canScore(terms.scores, participants)) {
            revert CannotScore(terms.scores);
        }

        job = ++jobCount;
        Job storage record = _jobs[job];
        record.parties = uint8(count + 1);
        record.firstBlock = record.lastBlock = uint64(block.number);
        record.terms = terms;
        _seat(job, msg.sender);
        for (uint256 i = 0; i < count; ++i) _seat(job, participants[i]);
        _seat(job, coordinator);
        if (auditor != address(0)) _seat(job, auditor);

        emit Created(job, record.members, record.parties, terms);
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

    /// @notice Coordinator: send the tags that all data parties hold.
    /// @param job The job's number.
    /// @param cid The common tags, sealed to the members.
    function postMatch(uint256 job, bytes calldata cid) external {
        _post(job, Phase.Match, cid, new bytes32[](0));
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

    /// @notice Participants: confirm the result that they reduced their data with.
    /// @param job The job's number.
    /// @param cid In a joint job, the sender's masked part, sealed to the initiator; else empty.
    /// @param resultHash The published hash; in a scoring job, the trained job's.
    function confirm(uint256 job, bytes calldata cid, bytes32 resultHash) external {
        _post(job, Phase.Reduce, cid, _one(resultHash));
        _requireResult(job, resultHash);
    }

    /// @notice Initiator: confirm the result, which ends the job as Done.
    /// @param job The job's number.
    /// @param resultHash The published hash; in a scoring job, the trained job's.
    function close(uint256 job, bytes32 resultHash) external {
        _post(job, Phase.Close, "", _one(resultHash));
        _requireResult(job, resultHash);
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

    /// @notice A job's members, terms and progress.
    /// @param job The job's number.
    /// @return The record.
    function jobOf(uint256 job) external view returns (Job memory) {
        return _known(job);
    }

    /// @notice What a member posted in a phase; empty if nothing.
    /// @param job The job's number.
    /// @param posted The phase.
    /// @param member The member.
    /// @return The CID and the key or commitments.
    function postOf(uint256 job, Phase posted, address member) external view returns (Post memory) {
        return _posts[job][posted][member];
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
        if (cid.length != _cidLength(record, expected)) revert BadPost(job, expected);

        record.awaited ^= uint32(seat);
        record.lastBlock = uint64(block.number);
        _posts[job][expected][msg.sender] = Post(cid, words);

        emit Posted(job, expected, msg.sender, cid, words, uint64(block.timestamp));
        if (record.awaited == 0) _enter(job, _after(record, expected));
    }

    function _enter(uint256 job, Phase next) private {
        Job storage record = _jobs[job];
        record.stage = next;
        record.awaited = uint32(_due(record, next));
        record.deadline = uint64(block.timestamp) + record.terms.timeout;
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

    function _requireResult(uint256 job, bytes32 confirmed) private view {
        uint256 trained = _jobs[job].terms.scores;
        if (confirmed != _jobs[trained == 0 ? job : trained].resultHash) {
            revert WrongResult(job, confirmed);
        }
    }

    function _canScore(uint256 job, address[] calldata participants) private view returns (bool) {
        Job storage trained = _jobs[job];
        if (trained.stage != Phase.Done || trained.terms.scores != 0) return false;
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
        if (current == Phase.Match && record.terms.scores != 0) return Phase.Reduce;
        return Phase(uint8(current) + 1);
    }

    function _cidLength(Job storage record, Phase current) private view returns (uint256) {
        if (current == Phase.Reduce) return record.terms.joint ? CID_LENGTH : 0;
        return current == Phase.Join || current == Phase.Close ? 0 : CID_LENGTH;
    }

    /// @dev A scoring job posts no result, so it can only fail.
    function _ending(Job storage record) private view returns (Phase) {
        bool published = record.stage > Phase.Solve && record.terms.scores == 0;
        return published ? Phase.Disputed : Phase.Failed;
    }

    function _areSound(Terms calldata terms) private pure returns (bool) {
        return
            terms.timeout > 0 &&
            terms.labelSets >= 2 &&
            terms.labelSets <= MAX_LABEL_SETS &&
            terms.components <= MAX_COMPONENTS &&
            (terms.components == 0 || terms.minEigenvalue == 0) &&
            terms.shrinkageAmount <= ONE &&
            (terms.scores == 0 || terms.joint);
    }

    function _one(bytes32 word) private pure returns (bytes32[] memory words) {
        words = new bytes32[](1);
        words[0] = word;
    }
}
