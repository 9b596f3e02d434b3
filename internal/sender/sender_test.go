package sender

import "testing"

func TestEventsNameTheirCustomer(t *testing.T) {
	for _, c := range []struct{ sender, body, customer string }{
		{"stripe", `{"data":{"object":{"id":"in_1","object":"invoice","customer":"cus_1"}}}`, "cus_1"},
		{"stripe", `{"data": {"object": {"id": "cus_1", "object": "customer"}}}`, "cus_1"},
		{"stripe", `{"data":{"object":{"id":"ch_1","object":"charge","customer":null}}}`, ""},
		{"stripe", `{"data":{"object":{"id":"prod_1","object":"product"}}}`, ""},
		{"stripe", `{}`, ""},
		{"paddle", `{"data":{"id":"txn_1","customer_id":"ctm_1"}}`, "ctm_1"},
		{"paddle", `{"data":{"id":"ctm_1"}}`, "ctm_1"},
		{"paddle", `{"data":{"id":"pro_1"}}`, ""},
		{"polar", `{"type":"order.paid","data":{"id":"o1","customer_id":"c1"}}`, "c1"},
		{"polar", `{"type":"customer.updated","data":{"id":"c1"}}`, "c1"},
		{"polar", `{"type":"customer_seat.assigned","data":{"id":"s1"}}`, ""},
	} {
		from, err := Named(c.sender)
		if got := from.Fields.Read(nil, []byte(c.body)).ExternalID; err != nil || got != c.customer {
			t.Errorf("%s, %s: got %q, %v", c.sender, c.body, got, err)
		}
	}
}
