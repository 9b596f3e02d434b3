package seal

import (
	"errors"
	"testing"
)

func TestAPathSealsNothingNewButStillOpens(t *testing.T) {
	const good = "/q7Zk2Xw9Jv4Qp8/m3Kx6Wz1Bq7Zk2Xw9Jv4Qp8Ym3K="
	for _, text := range []string{
		"/run/secrets/bonafide_store_encryption_key", "keys/production/store-encryption.key", "$BONA_FIDE_STORE_ENCRYPTION_KEY_2027",
	} {
		if _, err := NewKeys(text); err == nil {
			t.Errorf("%s was taken for a key", text)
		}
		if _, err := NewKeys(good, text); err != nil {
			t.Errorf("%s as an older key: %v", text, err)
		}
	}
	if _, err := NewKeys("a long passphrase of seven or more words"); err != nil {
		t.Error(err)
	}
}

func TestWhatWasSealedUnderAKeyWithAnInvisibleMarkStillOpens(t *testing.T) {
	const key = "/q7Zk2Xw9Jv4Qp8/m3Kx6Wz1Bq7Zk2Xw9Jv4Qp8Ym3K="
	marked, markedErr := derive(key + "\u200b")
	clean, cleanErr := NewKeys(key)
	pasted, pastedErr := NewKeys("\ufeff" + key + "\u200b\r\n")
	if err := errors.Join(markedErr, cleanErr, pastedErr); err != nil {
		t.Fatal(err)
	}
	owner := Owner{Endpoint: "default", ID: "msg_1"}
	vault, _ := Keys{masters: []masterKey{marked}}.NewVault(owner, "customer")
	contents, err := pasted.OpenVault(owner, marked.id, vault)
	if err != nil || contents.ExternalID != "customer" {
		t.Errorf("got %q, %v", contents.ExternalID, err)
	}
	if pasted.CurrentID() != clean.CurrentID() {
		t.Error("new events are sealed under the mark too")
	}
}
