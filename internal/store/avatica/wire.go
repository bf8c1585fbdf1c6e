package avatica

import "github.com/dimflow/dimflow/internal/codec/protomsg"

type message = protomsg.Message

type decoder struct{ protomsg.Decoder }

func (d *decoder) err() error {
	if d.Malformed {
		return ErrProtocol
	}
	return nil
}
