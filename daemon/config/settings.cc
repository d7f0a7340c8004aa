#include "daemon/config/settings.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/duration.pb.h>
#include <google/protobuf/message.h>
#include <google/protobuf/reflection.h>

#include <algorithm>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "daemon/config/words.h"
#include "proto/address.h"

namespace wharf::daemon {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using ProtoDuration = google::protobuf::Duration;

constexpr int64_t kInfiniteSeconds = 315'576'000'000;

KeyType TypeOf(const FieldDescriptor& field) {
  if (field.message_type() != nullptr) {
    return field.message_type() == ProtoDuration::descriptor() ? KeyType::kDuration
                                                               : KeyType::kTable;
  }
  if (field.is_repeated()) {
    return KeyType::kList;
  }
  if (field.type() == FieldDescriptor::TYPE_BOOL) {
    return KeyType::kBool;
  }
  return field.type() == FieldDescriptor::TYPE_UINT32 ? KeyType::kInteger : KeyType::kString;
}

std::string NameOf(const Message& entry) {
  return entry.GetReflection()->GetString(entry, entry.GetDescriptor()->map_key());
}

// Reflection shows a map as a list of entries.
Message* TouchEntry(Message& owner, const FieldDescriptor* map, const std::string& name) {
  const auto& reflection = *owner.GetReflection();
  const Descriptor& type = *map->message_type();
  Message* entry = nullptr;
  for (int i = reflection.FieldSize(owner, map) - 1; i >= 0 && entry == nullptr; --i) {
    if (NameOf(reflection.GetRepeatedMessage(owner, map, i)) == name) {
      entry = reflection.MutableRepeatedMessage(&owner, map, i);
    }
  }
  if (entry == nullptr) {
    entry = reflection.AddMessage(&owner, map);
    entry->GetReflection()->SetString(entry, type.map_key(), name);
  }
  return entry->GetReflection()->MutableMessage(entry, type.map_value());
}

absl::Status UnknownKey(const Descriptor& table, const std::string& name) {
  std::vector<std::string> names;
  names.reserve(static_cast<size_t>(table.field_count()));
  for (int i = 0; i < table.field_count(); ++i) {
    const FieldDescriptor& field = *table.field(i);
    if (TypeOf(field) == KeyType::kTable && !field.is_map() &&
        field.message_type()->FindFieldByName(name) != nullptr) {
      return Invalid("unknown key ", Quote(name), "; it belongs under ", Quote(field.name()));
    }
    names.push_back(field.name());
  }
  return Invalid("unknown key ", Quote(name), "; ", Suggest(name, names));
}

struct Slot {
  KeyType type = KeyType::kTable;
  Message* owner = nullptr;
  const FieldDescriptor* field = nullptr;  // Null if the key names `owner` itself.
};

absl::StatusOr<Slot> Locate(Message& root, const Key& key) {
  Slot slot{.owner = &root};
  for (const std::string& part : key) {
    if (slot.field != nullptr && !slot.field->is_map()) {
      return Invalid(Quote(slot.field->name()), " is a value, with no keys under it");
    }
    if (slot.field != nullptr) {
      slot = {.type = KeyType::kEntry, .owner = TouchEntry(*slot.owner, slot.field, part)};
      continue;
    }
    slot.field = slot.owner->GetDescriptor()->FindFieldByName(part);
    if (slot.field == nullptr) {
      return UnknownKey(*slot.owner->GetDescriptor(), part);
    }
    slot.type = TypeOf(*slot.field);
    if (slot.type == KeyType::kTable && !slot.field->is_map()) {
      slot = {.owner = slot.owner->GetReflection()->MutableMessage(slot.owner, slot.field)};
    }
  }
  return slot;
}

absl::Status ParseDuration(const std::string& text, ProtoDuration& result) {
  absl::Duration duration;
  if (!absl::ParseDuration(text, &duration)) {
    const bool bare = !text.empty() && text.find_first_not_of("0123456789.") == std::string::npos;
    return Invalid(Quote(text), bare ? " needs a unit" : " is not a duration",
                   "; write a number and, with no space, ns, us, ms, s, m or h, as in \"30s\"");
  }
  duration =
      std::clamp(duration, -absl::Seconds(kInfiniteSeconds), absl::Seconds(kInfiniteSeconds));
  result.set_seconds(absl::IDivDuration(duration, absl::Seconds(1), &duration));
  result.set_nanos(static_cast<int32_t>(absl::ToInt64Nanoseconds(duration)));
  return absl::OkStatus();
}

absl::string_view Unwrapped(absl::string_view text, char open, char close) {
  text = absl::StripAsciiWhitespace(text);
  const bool wrapped = text.size() >= 2 && text.front() == open && text.back() == close;
  return wrapped ? text.substr(1, text.size() - 2) : text;
}

// Protobuf cannot tell an empty list from an unset one, which may well mean "all".
absl::Status AppendItems(Message& owner, const FieldDescriptor* list, const std::string& text) {
  for (const absl::string_view part : absl::StrSplit(Unwrapped(text, '[', ']'), ',')) {
    const absl::string_view item = Unwrapped(Unwrapped(part, '"', '"'), '\'', '\'');
    if (item.empty()) {
      return Invalid(Quote(text), " is not a list of one or more names, as in a,b");
    }
    owner.GetReflection()->AddString(&owner, list, std::string(item));
  }
  return absl::OkStatus();
}

void FlattenInto(const Message& message, const Key& prefix, Settings& settings) {
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    Key key = prefix;
    key.push_back(field->name());
    if (field->is_map()) {
      for (const Message& entry : reflection.GetRepeatedFieldRef<Message>(message, field)) {
        key.push_back(NameOf(entry));
        settings[key] = kEntryValue;
        FlattenInto(entry.GetReflection()->GetMessage(entry, entry.GetDescriptor()->map_value()),
                    key, settings);
        key.pop_back();
      }
    } else if (TypeOf(*field) == KeyType::kTable) {
      FlattenInto(reflection.GetMessage(message, field), key, settings);
    } else if (TypeOf(*field) == KeyType::kDuration) {
      settings[key] = absl::FormatDuration(
          ToDuration(static_cast<const ProtoDuration&>(reflection.GetMessage(message, field))));
    } else if (TypeOf(*field) == KeyType::kInteger) {
      settings[key] = absl::StrCat(reflection.GetUInt32(message, field));
    } else if (TypeOf(*field) == KeyType::kBool) {
      settings[key] = reflection.GetBool(message, field) ? "true" : "false";
    } else if (TypeOf(*field) == KeyType::kList) {
      settings[key] =
          absl::StrJoin(reflection.GetRepeatedFieldRef<std::string>(message, field), ",",
                        [](std::string* text, const std::string& item) { *text += item; });
    } else {
      settings[key] = reflection.GetString(message, field);
    }
  }
}

}  // namespace

absl::StatusOr<Key> ParseKey(const std::string& text) {
  Key key(1);
  bool quoted = false;
  for (const char c : text) {
    if (c == '"' || c == '`') {
      quoted = !quoted;
    } else if (c == '.' && !quoted) {
      key.emplace_back();
    } else {
      key.back() += c;
    }
  }
  if (quoted || std::ranges::any_of(key, &std::string::empty)) {
    return Invalid(Quote(text), " is not a key, such as qos.classes.gold.dscp");
  }
  return key;
}

std::string FormatKey(const Key& key) {
  return absl::StrJoin(key, ".", [](std::string* text, const std::string& part) {
    *text += IsValidName(part) && part.find('.') == std::string::npos ? part : Quote(part);
  });
}

absl::StatusOr<KeyType> Touch(Message& root, const Key& key) {
  const absl::StatusOr<Slot> slot = Locate(root, key);
  if (!slot.ok()) {
    return slot.status();
  }
  return slot->type;
}

absl::Status Assign(Message& root, const Key& key, const std::string& text) {
  const absl::StatusOr<Slot> slot = Locate(root, key);
  if (!slot.ok()) {
    return slot.status();
  }
  const auto [type, owner, field] = *slot;
  const auto& reflection = *owner->GetReflection();
  uint32_t integer = 0;
  switch (type) {
    case KeyType::kTable:
    case KeyType::kEntry:
      return type == KeyType::kEntry && text == kEntryValue
                 ? absl::OkStatus()
                 : Invalid("this is a table; set the keys under it");
    case KeyType::kDuration:
      return ParseDuration(text,
                           static_cast<ProtoDuration&>(*reflection.MutableMessage(owner, field)));
    case KeyType::kInteger:
      if (!absl::SimpleAtoi(text, &integer)) {
        return Invalid(Quote(text), " is not an unsigned 32-bit integer in decimal");
      }
      reflection.SetUInt32(owner, field, integer);
      break;
    case KeyType::kString:
      reflection.SetString(owner, field, text);
      break;
    case KeyType::kBool:
      if (text != "true" && text != "false") {
        return Invalid(Quote(text), " is neither true nor false");
      }
      reflection.SetBool(owner, field, text == "true");
      break;
    case KeyType::kList:
      return AppendItems(*owner, field, text);
  }
  return absl::OkStatus();
}

Settings Flatten(const Message& message) {
  Settings settings;
  FlattenInto(message, {}, settings);
  return settings;
}

absl::Status Unflatten(const Settings& settings, Message& root) {
  for (const auto& [key, text] : settings) {
    if (const absl::Status assigned = Assign(root, key, text); !assigned.ok()) {
      return Invalid(FormatKey(key), ": ", assigned.message());
    }
  }
  return absl::OkStatus();
}

absl::Duration ToDuration(const ProtoDuration& duration) {
  return duration.seconds() >= kInfiniteSeconds
             ? absl::InfiniteDuration()
             : absl::Seconds(duration.seconds()) + absl::Nanoseconds(duration.nanos());
}

}  // namespace wharf::daemon
