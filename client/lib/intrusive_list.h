#ifndef WHARF_CLIENT_LIB_INTRUSIVE_LIST_H_
#define WHARF_CLIENT_LIB_INTRUSIVE_LIST_H_

namespace wharf::client {

// Derive from one Hook for each kind of list that an object can be in. It leaves when destroyed.
template <typename Tag>
class Hook {
 public:
  Hook() = default;
  Hook(const Hook&) = delete;
  Hook& operator=(const Hook&) = delete;
  ~Hook() { Unlink(); }

  bool linked() const { return next_ != nullptr; }
  void Unlink() {
    if (linked()) {
      next_->previous_ = previous_;
      previous_->next_ = next_;
      next_ = nullptr;
    }
  }

 private:
  template <typename, typename>
  friend class List;

  Hook* next_ = nullptr;
  Hook* previous_ = nullptr;
};

// Owns nothing. Accessors return null where there is no such element.
template <typename T, typename Tag>
class List {
 public:
  List() { head_.next_ = head_.previous_ = &head_; }

  bool empty() const { return head_.next_ == &head_; }
  T* front() const { return Element(head_.next_); }
  T* back() const { return Element(head_.previous_); }
  T* After(const Hook<Tag>& element) const { return Element(element.next_); }
  T* Before(const Hook<Tag>& element) const { return Element(element.previous_); }

  // The element must be in no list of this kind.
  void PushBack(Hook<Tag>& element) {
    element.next_ = &head_;
    element.previous_ = head_.previous_;
    head_.previous_->next_ = &element;
    head_.previous_ = &element;
  }

 private:
  T* Element(Hook<Tag>* hook) const { return hook == &head_ ? nullptr : static_cast<T*>(hook); }

  Hook<Tag> head_;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_INTRUSIVE_LIST_H_
