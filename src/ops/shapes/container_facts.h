#pragma once

// What is known of the items of sequences and optionals.

#include "ops/shapes/fact.h"

namespace pellucid {

/// A container that is certain to hold nothing, so that what is put into it later decides the shape
/// of its items.
Fact empty_container(ElementType type, ElementType item_type);

/// What holds for any item that is taken out of `container`.
Fact item_of(const Fact& container);

/// Type, shape and items, without the value or its elements.
Fact form_of(const Fact& fact);
/// The types alone, also of items.
Fact types_of(const Fact& fact);

/// What holds whichever of the two is the case. One of unknown type is taken to have the other's.
/// Throws kInvalidGraph when the types differ: "<what> different types: int64 and bool".
Fact either(const Fact& a, const Fact& b, std::string_view what);

/// Whether the two say the same of type, shape and items.
bool same_form(const Fact& a, const Fact& b);

}  // namespace pellucid
