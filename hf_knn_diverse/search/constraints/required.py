"""Keeps a search from dropping, inventing or breaking a placeholder, and makes it write each term."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hf_knn_diverse.kernels.compiling import with_rows
from hf_knn_diverse.search.beams import Beams, Options
from hf_knn_diverse.search.constraints.placeholders import UNCONSTRAINED, PendingPlaceholders
from hf_knn_diverse.search.constraints.terms import PendingTerms, initial_of
from hf_knn_diverse.tokenization.sentence import Sentence
from hf_knn_diverse.tokenization.token_texts import TokenTexts

Pending = tuple[PendingPlaceholders, PendingTerms]

_LATE_COST = 3.0  # nats, for adding what is pending where the model wanted to end
_EARLY_END_COST = 20.0  # nats, on all options of a beam that wants to end too early, so that others win
_REWARD = 0.6  # nats, for each character of a term; a beam that breaks off pays it back
_LIKELY = np.log(0.3)
_BROKEN = -1
_MOST_TERMS_OFFERED = 4
# The columns of a state's facts.
_IS_WATCHFUL, _TOKENS_LEFT, _CHARACTERS_LEFT, _INITIALS, _NEEDED = range(5)


class RequiredTexts:
    """A `Constraint` that numbers the states of one batch as it meets them."""

    def __init__(
        self,
        sentences: Sequence[Sentence],
        token_texts: TokenTexts,
        end_ids: Sequence[int],
        may_number: bool = True,
        forces_terms: bool = True,
    ) -> None:
        self._forces_terms = forces_terms  # or else they are only rewarded
        self._limits = np.array([[sentence.most_new_tokens] for sentence in sentences])
        self._token_texts = token_texts
        self._end_ids = np.array(end_ids)
        self._pendings: list[Pending] = []
        self._state_of: dict[Pending, int] = {}
        self._offered = min(max(len(each.terms) for each in sentences), _MOST_TERMS_OFFERED)
        self._facts = np.empty((0, _NEEDED + 1 + self._offered), np.int64)
        self._transitions: dict[tuple[int, int], int] = {}
        for each in sentences:
            is_free = each.required is None
            placeholders = (
                UNCONSTRAINED
                if is_free
                else PendingPlaceholders.of(each.text, each.required or (), may_number)
            )
            self._add((placeholders, PendingTerms(tuple(each.terms))))

    def needed_tokens(self, states: np.ndarray) -> np.ndarray:
        return self._facts[states, _NEEDED:]

    def restrict(self, options: Options, beams: Beams) -> Options:
        facts = np.moveaxis(self._facts[options.states[..., :1]], -1, 0)
        is_pending, needed = facts[_TOKENS_LEFT] > 0, facts[_NEEDED]
        valid = np.isfinite(options.scores)
        ends = np.isin(options.tokens, self._end_ids)
        early_ends = ends & is_pending
        ending = np.where(early_ends, options.scores, -np.inf).max(2, keepdims=True)
        late = np.maximum(options.scores, ending - _LATE_COST)
        scores = np.where(valid & (options.tokens == needed), late, options.scores)
        scores -= np.where(ending > _LIKELY, _EARLY_END_COST, 0)

        has_opener, initials = self._token_texts.traits(options.tokens)
        changing = (
            valid & ~ends & ((facts[_IS_WATCHFUL] > 0) | has_opener | (initials & facts[_INITIALS] > 0))
        )
        moves = zip(options.states[changing].tolist(), options.tokens[changing].tolist(), strict=True)
        states = options.states.copy()
        states[changing] = [self._after(move) for move in moves]
        if self._offered:
            written = facts[_CHARACTERS_LEFT] - self._facts[states, _CHARACTERS_LEFT]
            is_done = (ends & (options.scores > _LIKELY)).any(2, keepdims=True) & ~is_pending
            scores += _REWARD * np.where(is_done, np.minimum(written, 0), written)
        # An option must leave room for the tokens that are still needed after it, and for EOS.
        room = (self._limits[beams.sentences] - beams.lengths)[..., None] - 2
        lacks_room = is_pending & (self._facts[states, _TOKENS_LEFT] > room) & (options.tokens != needed)
        scores[early_ends | (states == _BROKEN) | lacks_room] = -np.inf
        return replace(options, scores=scores, states=states.clip(min=0))

    def states_along(self, state: int, tokens: list[int]) -> list[int]:
        states = itertools.accumulate(
            tokens, lambda before, token: self._after((before, token)), initial=state
        )
        return list(itertools.takewhile(lambda each: each != _BROKEN, states))

    def _after(self, move: tuple[int, int]) -> int:
        if move not in self._transitions:
            text, (before, terms) = self._token_texts.text(move[1]), self._pendings[move[0]]
            placeholders: PendingPlaceholders | None = before
            for character in text:
                placeholders = placeholders and placeholders.after(character)
            state = _BROKEN
            if placeholders:
                is_prose = terms.terms and not before.is_inside_one
                pending = placeholders, terms.after(text) if is_prose else PendingTerms(terms.terms)
                state = self._state_of[pending] if pending in self._state_of else self._add(pending)
            self._transitions[move] = state
        return self._transitions[move]

    def _add(self, pending: Pending) -> int:
        (placeholders, terms), spelling = pending, self._token_texts.spelling
        state = self._state_of[pending] = len(self._pendings)
        self._pendings.append(pending)
        others = list(terms.terms)
        if (rest := terms.rest) and terms.under_way:
            others.remove(terms.under_way)
        words = [self._token_texts.word(each.text) for each in others]
        starts_with_space = [not self._token_texts.text(tokens[0]).strip() for tokens in words]
        if terms.is_after_space:  # or that space would be asked for again and again
            words = [
                tokens[skipped:] or tokens for tokens, skipped in zip(words, starts_with_space, strict=True)
            ]
        of_terms = [*filter(None, [spelling(rest or "")]), *words]
        of_placeholders = list(map(spelling, placeholders.remaining_texts))
        in_order = (
            [*of_placeholders, *of_terms]
            if placeholders.is_inside_one or not of_terms
            else [*of_terms, *of_placeholders]
        )
        needed = [
            token for tokens in (in_order if self._forces_terms else of_placeholders) for token in tokens
        ]
        firsts = [(needed or self._end_ids)[0], *(tokens[0] for tokens in of_terms[: self._offered])]
        self._facts = with_rows(self._facts, len(self._pendings))
        self._facts[state] = (
            placeholders.is_watchful or bool(terms.partial) or terms.is_after_space,
            len(needed),
            terms.characters_left,
            sum({initial_of(term.text) for term in terms.terms} | {initial_of(" ") * any(starts_with_space)}),
            *firsts,
            *firsts[:1] * (1 + self._offered - len(firsts)),
        )
        return state
